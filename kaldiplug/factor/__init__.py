"""GMM speaker models: MAP, eigenvoices, eigenchannels and JFA."""
