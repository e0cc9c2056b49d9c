// Package sim runs the real store, exchange and link against each other in simulated time, over a
// broker that loses, repeats and reorders, while operators edit and machines crash. Only the
// broker, the disks and the clusters are models.
package sim
