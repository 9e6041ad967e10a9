# The HTTP library, and the built viewer inside the program.
