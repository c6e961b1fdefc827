"""What `evaluate` compares the matcher with: the experiments of Kim, Yeun and Yoo (2019), and BioSPPy."""
