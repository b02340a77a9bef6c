package sluice.spring;

import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.Map;
import org.slf4j.LoggerFactory;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.boot.context.properties.bind.DefaultValue;
import org.springframework.boot.convert.DurationUnit;
import org.springframework.core.env.Environment;

/** The properties below {@code sluice.quartz}. Where one is null, Quartz's own properties decide. */
record SluiceProperties(
    Integer concurrency,
    @DurationUnit(ChronoUnit.SECONDS) Duration heartbeat,
    @DurationUnit(ChronoUnit.SECONDS) Duration grace,
    @DefaultValue List<String> tenants,
    String worker,
    Map<String, String> jobs) {

  static SluiceProperties of(Environment environment) {
    var properties = Binder.get(environment).bindOrCreate("sluice.quartz", SluiceProperties.class);
    properties.check();
    return properties;
  }

  private void check() {
    if (concurrency != null && concurrency < 1) {
      throw new IllegalStateException("sluice.quartz.concurrency is " + concurrency + ": use 1 or more");
    }
    if (tenants.size() > 1) {
      throw new IllegalStateException("sluice.quartz.tenants is " + tenants + ", and a scheduler's runs have one tenant: name that one");
    }
    if (jobs != null && jobs.entrySet().stream().anyMatch(job -> !job.getKey().equals(job.getValue().strip()))) {
      throw new IllegalStateException(
          "sluice.quartz.jobs names " + jobs.keySet() + ", and a job class runs only for a trigger: remove the property, and call"
              + " Scheduler.triggerJob, or serve those capabilities with a sluice.Worker");
    }
    if (worker != null) {
      LoggerFactory.getLogger(SluiceProperties.class)
          .warn("sluice.quartz.worker has no effect, since a worker is named quartz: and its scheduler's name: remove it");
    }
  }
}
