"""From a trained model to answers: scoring, decoding, calibration, ensembles and the Reader."""
