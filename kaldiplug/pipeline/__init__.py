"""From a recipe's directories to scores, in cached stages."""
