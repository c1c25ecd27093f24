"""Runs Presidio for `redaction`, in an environment of its own that has presidio-analyzer and en_core_web_lg.

It reads a JSON list of lists of texts, and prints each list's spans and processor seconds. Presidio's defaults apply,
with no score threshold, except that organisations count as identifiers: by default it leaves hospitals' names.
"""

import json
import sys
import time

import en_core_web_lg
import tldextract
from presidio_analyzer import AnalyzerEngine, BatchAnalyzerEngine
from presidio_analyzer.nlp_engine import NlpEngineProvider


def main():
    # Left alone, tldextract downloads a list of domain endings. It has a copy.
    tldextract.extract = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)
    provider = NlpEngineProvider()
    provider.nlp_configuration["models"][0]["model_name"] = en_core_web_lg.__name__
    provider.nlp_configuration["ner_model_configuration"]["labels_to_ignore"].remove("ORGANIZATION")
    analyzer = BatchAnalyzerEngine(AnalyzerEngine(nlp_engine=provider.create_engine()))
    analyzer.analyze_iterator(["Call 404-555-0199 or a@example.org to warm up."], "en")
    results = []
    for texts in json.load(sys.stdin):
        started = time.process_time()
        found = analyzer.analyze_iterator(texts, "en", batch_size=32)
        results.append([[[(one.start, one.end) for one in each] for each in found], time.process_time() - started])
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main()
