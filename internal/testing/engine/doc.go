// Package engine has the tests that run whole nodes through the public API.
package engine
