package sluice.spring;

import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;

/** With {@code sluice.quartz.enabled=true}, each of the application's Quartz schedulers has Sluice as its store. */
@Configuration(proxyBeanMethods = false)
@ConditionalOnProperty(name = "sluice.quartz.enabled", havingValue = "true")
public class QuartzJobsAutoConfiguration {
  QuartzJobsAutoConfiguration() {}

  @Bean
  static Schedulers sluiceSchedulers(ApplicationContext context) {
    return new Schedulers(context);
  }
}
