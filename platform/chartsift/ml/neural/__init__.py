"""Neural learners that share one training loop. Importing this, `settings` or `ensembling` does not load torch.

Part of the answers is held out, to pick the best epoch, to stop, and to calibrate. With too few for that, confidences
are not calibrated. On one CPU, the same seed and rows give the same model, while a GPU's runs differ slightly. A saved
model is JSON and safetensors, and loads with no GPU and no download. When memory runs out a batch goes in parts, but
Linux may kill the process before it can react: lower the batch size then.

Choices and findings need only torch, transformers, numpy, scipy and scikit-learn, once an encoder is named.
"""
