"""Kaldi's file formats."""
