"""Readers and writers of corpora, lists and score files."""
