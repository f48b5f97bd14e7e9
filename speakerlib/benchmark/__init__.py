"""Times speakerlib's commands beside Kaldi's, in one run. docs/benchmark.md gives the method."""
