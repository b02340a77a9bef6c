//go:build !unix

package devdb

import (
	"context"
	"errors"
	"os"
	"os/exec"
)

var errUnsupported = errors.New("it needs Linux, macOS or another Unix: use WSL, or a PostgreSQL of your own")

type keeper struct{ dir string }

func keep(context.Context, string) (*keeper, error) { return nil, errUnsupported }
func (*keeper) start(*exec.Cmd) error               { return errUnsupported }
func (*keeper) handOver(string) error               { return errUnsupported }
func (*keeper) close() error                        { return errUnsupported }
func reaped(*os.Process) bool                       { return true }
