"""The solvers: containers for AC, DC and ACDC; exact and particles for ACPF, DCPF and ACDCPF."""
