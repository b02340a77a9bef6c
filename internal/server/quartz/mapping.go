package quartz

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// Mapping supplies what Quartz's tables cannot.
type Mapping struct {
	// Capabilities is keyed by job class. A class that it lacks goes on running in its JVM.
	Capabilities map[string]string `yaml:",inline"`
	// Calendars holds excluded dates, which take the place of the stored calendar of that name.
	Calendars map[string][]string `yaml:"calendars"`
}

// LoadMapping reads a file of YAML or JSON.
func LoadMapping(path string) (Mapping, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return Mapping{}, err
	}
	var m Mapping
	if err = yaml.Unmarshal(content, &m); err != nil {
		return Mapping{}, fmt.Errorf("%s: write one line like `com.example.ReportJob: send-report` for each class: %w", path, err)
	}
	var problems []error
	for class, capability := range m.Capabilities {
		if strings.TrimSpace(capability) == "" {
			problems = append(problems, fmt.Errorf("%s: class %q has no capability: name one, or remove the line", path, class))
		}
	}
	for name, dates := range m.Calendars {
		for _, date := range dates {
			if day, err := time.Parse(time.DateOnly, date); err != nil || day.Year() < 1970 {
				problems = append(problems, fmt.Errorf("%s: calendar %q has %q: write dates like 2027-12-25", path, name, date))
			}
		}
	}
	return m, errors.Join(problems...)
}
