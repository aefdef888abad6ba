"""Labelled data: file formats, examples, augmentation, and the plan and making of batches."""
