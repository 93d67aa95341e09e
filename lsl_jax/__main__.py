from lsl_jax.cli.app import main

main()
