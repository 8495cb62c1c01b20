"""Tagged MR: recognize the stripes, follow them, and reconstruct motion from them (Remme, section II-C)."""
