"""Which method made these dots?"""
