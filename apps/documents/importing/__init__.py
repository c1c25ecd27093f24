"""From an arriving file to ready documents."""
