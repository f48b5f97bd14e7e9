"""From corpora to Kaldi data directories."""
