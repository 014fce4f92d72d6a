"""The last passes on graphs: they decide what each kernel will compute."""
