package wire

// MaxDelegations is how many directories one session may lease.
const MaxDelegations = 1 << 16
