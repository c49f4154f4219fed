"""The stage graph and its runner, the `Lake` facade, the command line and the simulator."""
