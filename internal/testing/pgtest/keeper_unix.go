//go:build unix

package pgtest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"os"
	osexec "os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sluice/sluice/internal/server/devdb"
)

// The shared server belongs to a keeper: a copy of the first test program that needed it, which runs
// no test. Each test process keeps a connection to the keeper's socket, which ends however the process does.

// keeperEnv makes a test program the keeper. Its value is the process id of the go command.
const keeperEnv = "SLUICE_PGTEST_KEEPER"

// linger is how long the keeper waits for the go command to start the next package's tests.
const linger = 30 * time.Second

func init() {
	if command, err := strconv.Atoi(os.Getenv(keeperEnv)); err == nil {
		if keep(os.NewFile(3, "socket"), command) != nil {
			os.Exit(1)
		}
		os.Exit(0)
	}
}

// A welcome is all that the keeper says.
type welcome struct{ URL, Log, Error string }

// toKeeper would be closed if it were collected.
var toKeeper net.Conn

// joinShared returns the URL of the shared server, which then lasts as long as this process.
func joinShared() (string, error) {
	dir, err := meetingPlace()
	if err != nil {
		return "", err
	}
	for range 3 { // A keeper that is ending hangs up.
		if toKeeper, err = reachKeeper(dir); err != nil {
			break
		}
		var w welcome
		if err = json.NewDecoder(toKeeper).Decode(&w); err == nil {
			fmt.Fprint(os.Stderr, w.Log)
			if w.Error != "" {
				return "", errors.New(w.Error)
			}
			return w.URL, nil
		}
		_ = toKeeper.Close()
	}
	return "", fmt.Errorf("reaching the keeper of the shared server: %w", err)
}

// meetingPlace returns a directory for the processes of one user that would choose the same server.
func meetingPlace() (string, error) {
	parent := os.TempDir()
	choice := crc32.ChecksumIEEE([]byte(parent + os.Getenv(devdb.BinEnv) + os.Getenv("DOCKER_HOST")))
	if len(parent) > 60 { // A socket's path has about 100 bytes at most.
		parent = "/tmp"
	}
	dir := filepath.Join(parent, fmt.Sprintf("sluice-pgtest-%d-%x", os.Geteuid(), choice))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	var found syscall.Stat_t
	if err := syscall.Lstat(dir, &found); err != nil || int(found.Uid) != os.Geteuid() {
		return "", fmt.Errorf("%s is not yours: remove it, or set TMPDIR", dir)
	}
	return dir, nil
}

// reachKeeper connects to the keeper, and starts it if there is none.
func reachKeeper(dir string) (net.Conn, error) {
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, "socket")
	if conn, err := net.Dial("unix", path); err == nil {
		return conn, nil
	}
	_ = os.Remove(path) // An earlier keeper's, if any.
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	conn, err := net.Dial("unix", path)
	if err != nil {
		return nil, err
	}
	if err := startKeeper(listener); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// startKeeper gives it a session of its own, so that what ends this process does not end the others' server.
func startKeeper(listener *net.UnixListener) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	socket, err := listener.File()
	if err != nil {
		return err
	}
	defer socket.Close()
	keeper := osexec.Command(program)
	keeper.Dir, keeper.ExtraFiles, keeper.SysProcAttr = "/", []*os.File{socket}, &syscall.SysProcAttr{Setsid: true}
	keeper.Env = append(os.Environ(), keeperEnv+"="+strconv.Itoa(os.Getppid()))
	if hasRoom(inMemory) {
		keeper.Env = append(keeper.Env, "TMPDIR="+inMemory)
	}
	if err := keeper.Start(); err != nil {
		return err
	}
	return keeper.Process.Release()
}

// inMemory is where Linux keeps files that never reach a disk. A database is made and dropped there in half the time.
const inMemory = "/dev/shm"

// keep runs the server until no test process is left, and the go command has ended or has started none for a while.
func keep(socket *os.File, command int) error {
	inherited, err := net.FileListener(socket)
	if err := errors.Join(err, socket.Close()); err != nil {
		return err
	}
	listener := inherited.(*net.UnixListener)

	var log strings.Builder
	url, server, err := startShared(context.Background(), &log)
	greeting := welcome{URL: url, Log: log.String()}
	if err != nil {
		greeting.Error, command = err.Error(), 0
	}

	var guests atomic.Int32
	for lastSeen := time.Now(); ; {
		_ = listener.SetDeadline(time.Now().Add(100 * time.Millisecond))
		if conn, err := listener.Accept(); err == nil {
			guests.Add(1)
			go func() {
				defer guests.Add(-1)
				defer conn.Close()
				_ = json.NewEncoder(conn).Encode(greeting)
				_, _ = io.Copy(io.Discard, conn)
			}()
			lastSeen = time.Now()
		} else if guests.Load() > 0 {
			lastSeen = time.Now()
		} else if command <= 1 || syscall.Kill(command, 0) != nil || time.Since(lastSeen) > linger {
			break
		}
	}
	err = listener.Close()
	if server != nil {
		err = errors.Join(err, server.Crash(), server.Close())
	}
	return err
}
