"""Large maps in compiled code: a table of instructions, over kernels that serve all sizes."""
