"""Whether two questions ask the same: a Siamese BiLSTM-CNN."""
