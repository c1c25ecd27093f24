"""Neural learners that share one training loop. Importing `settings` or `ensemble` does not load torch.

Some examples are held out for early stopping and calibration. With too few for that, confidences are not calibrated. On
one CPU, the same seed and rows give the same model, while a GPU's runs differ slightly. A saved model is JSON and
safetensors, and loads with no GPU and no download. When memory runs out, batches are split, but Linux may kill the
process first: lower the batch size then.
"""
