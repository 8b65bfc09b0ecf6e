"""One linear SVM per speaker."""
