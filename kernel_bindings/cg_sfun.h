/* Stands in for Simulink's registration code, which the kernel includes last. Nothing needs registering. */
