"""The experiments of two published papers, and a baseline from another library. Only commands import this."""
