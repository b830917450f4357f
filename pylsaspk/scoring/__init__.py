"""Scoring trial lists of any size, on one machine or many."""
