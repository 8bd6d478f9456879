"""What picture did they stand for?"""
