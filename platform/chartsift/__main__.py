import sys

from chartsift.cli import main

sys.exit(main())
