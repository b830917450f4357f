"""Methods for transcripts."""
