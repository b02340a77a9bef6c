package sluice

import "github.com/sluice/sluice/routing"

// Worker is [routing.Worker], which a program can thus list in [Config.Workers] without importing that package.
type Worker = routing.Worker
