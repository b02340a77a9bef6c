package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	docker "github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/wait"
)

// image is of the oldest version supported, which any [Program] can read.
const image = "postgres:15-alpine"

var errNoDocker = errors.New("no Docker engine answers")

// startContainer leaves the container to Testcontainers' reaper, which removes it once the tests have ended.
func startContainer(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	if err := pull(ctx); err != nil {
		return "", err
	}
	password, command := rand.Text(), []string{"postgres"}
	for name, value := range sharedSettings {
		command = append(command, "-c", name+"="+value)
	}
	container, err := testcontainers.Run(ctx, image,
		testcontainers.WithEnv(map[string]string{"POSTGRES_PASSWORD": password}),
		testcontainers.WithCmd(command...),
		testcontainers.WithExposedPorts("5432/tcp"),
		// The image starts the server twice, the first time to set it up.
		testcontainers.WithWaitStrategy(wait.ForLog("ready to accept connections").WithOccurrence(2), wait.ForListeningPort("5432/tcp")))
	if err != nil {
		return "", err
	}
	address, err := container.PortEndpoint(ctx, "5432/tcp", "")
	return "postgres://postgres:" + password + "@" + address + "/postgres?sslmode=disable", err
}

// pull gets the images that are missing. It tries each once, where Testcontainers would go on for a quarter of an hour.
func pull(ctx context.Context) error {
	client, err := docker.New(docker.FromEnv)
	if err != nil {
		return errNoDocker
	}
	defer client.Close()
	briefly, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if _, err := client.Ping(briefly, docker.PingOptions{}); err != nil {
		return errNoDocker
	}
	for _, name := range []string{image, testcontainers.ReaperDefaultImage} { //nolint:staticcheck // The reaper's image has no other exported name.
		if _, err := client.ImageInspect(ctx, name); err == nil {
			continue
		}
		pulling, err := client.ImagePull(ctx, name, docker.ImagePullOptions{})
		if err == nil {
			err = pulling.Wait(ctx)
		}
		if err != nil {
			return fmt.Errorf("pulling %s: %w", name, err)
		}
	}
	return nil
}
