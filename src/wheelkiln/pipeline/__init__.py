"""Takes one cell to one finished wheel, and holds a wheel to what its cell asks for."""
