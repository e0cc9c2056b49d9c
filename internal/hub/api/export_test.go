package api

// NewMux lets a test find every route.
var NewMux = newMux
