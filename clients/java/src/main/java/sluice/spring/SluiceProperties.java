package sluice.spring;

import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import org.slf4j.LoggerFactory;
import org.springframework.boot.context.properties.bind.Bindable;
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
    Map<String, String> jobs) {

  static final String UPGRADE = "see \"If you moved from Quartz\" in Sluice's CHANGELOG.md";

  static SluiceProperties of(Environment environment) {
    var properties = Binder.get(environment).bindOrCreate("sluice.quartz", SluiceProperties.class);
    properties.check();
    if (!environment.containsProperty(OwnPool.URL) && others(environment, "sluice.datasource", Set.of()).findAny().isPresent()) {
      throw new IllegalStateException("sluice.datasource has properties but no url: set " + OwnPool.URL + ", or remove them");
    }
    var unused = unused(environment);
    if (!unused.isEmpty()) {
      LoggerFactory.getLogger(SluiceProperties.class)
          .warn(
              "{}: no effect on Quartz, whose schedulers reach Sluice by JDBC, run any job class, and are the workers quartz:NAME ({})",
              String.join(", ", unused), UPGRADE);
    }
    return properties;
  }

  /** Returns the names of the properties that are set, and that no scheduler goes by. */
  static List<String> unused(Environment environment) {
    return Stream.of(
            Stream.of("sluice.url", "sluice.token").filter(environment::containsProperty),
            others(environment, "sluice.quartz", Set.of("enabled", "concurrency", "heartbeat", "grace", "tenants")),
            others(environment, "sluice.datasource", Set.of("url", "username", "password", "hikari")))
        .flatMap(names -> names)
        .toList();
  }

  private static Stream<String> others(Environment environment, String prefix, Set<String> known) {
    var given = Binder.get(environment).bind(prefix, Bindable.mapOf(String.class, Object.class)).orElseGet(Map::of);
    return given.keySet().stream().filter(name -> !known.contains(name.toLowerCase(Locale.ROOT))).sorted().map(name -> prefix + "." + name);
  }

  private void check() {
    if (concurrency != null && concurrency < 1) {
      throw new IllegalStateException("sluice.quartz.concurrency is " + concurrency + ": use 1 or more");
    }
    if (grace != null && grace.isNegative()) {
      throw new IllegalStateException("sluice.quartz.grace is " + grace.toSeconds() + " s: use 0 or more");
    }
    if (tenants.size() > 1) {
      throw new IllegalStateException(
          "sluice.quartz.tenants is " + tenants + ", and a scheduler's runs have one tenant: name that one (" + UPGRADE + ")");
    }
    if (jobs != null && jobs.entrySet().stream().anyMatch(job -> !job.getKey().equals(job.getValue().strip()))) {
      throw new IllegalStateException(
          "sluice.quartz.jobs names " + jobs.keySet() + ", and a job class runs only for a trigger: remove the property, and call"
              + " Scheduler.triggerJob, or serve those capabilities with a sluice.Worker (" + UPGRADE + ")");
    }
  }
}
