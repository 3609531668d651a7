"""What the two local back ends share: everything but finding the files and running the network."""
