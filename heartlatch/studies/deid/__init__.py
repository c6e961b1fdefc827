"""What each method hides and what it keeps, measured on PTB-XL and Heartprint."""
