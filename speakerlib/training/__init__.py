"""What is learnt from speech: the UBM and the enrolled speakers."""
