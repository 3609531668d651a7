"""The guided setup of `coterie init`."""
