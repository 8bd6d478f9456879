"""What every layer needs: pixels, whole writes, stored formats, and how work is cut up."""
