"""The static ventricle, found in the ungated volume or in a segmentation."""
