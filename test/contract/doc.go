// Package contract holds one suite for each seam, which every implementation must pass.
package contract
