"""The objects behind every stack: candidates, their combination, predictor and assessment."""
