"""Cross-validation of the model on the user's own data, by predicting held-out detections."""
