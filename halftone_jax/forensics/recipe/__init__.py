"""With which kernel or screen, exactly?"""
