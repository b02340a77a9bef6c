package sluice.spring;

import java.util.List;
import java.util.Properties;
import java.util.concurrent.CopyOnWriteArrayList;
import org.quartz.Scheduler;
import org.quartz.SchedulerException;
import org.quartz.impl.StdSchedulerFactory;
import org.slf4j.LoggerFactory;
import org.springframework.beans.DirectFieldAccessor;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.boot.SpringBootVersion;
import org.springframework.boot.availability.AvailabilityChangeEvent;
import org.springframework.boot.availability.ReadinessState;
import org.springframework.context.ApplicationContext;
import org.springframework.context.ApplicationListener;
import org.springframework.context.SmartLifecycle;
import org.springframework.scheduling.quartz.SchedulerFactoryBean;
import org.springframework.util.CollectionUtils;
import sluice.Versions;
import sluice.quartz.SluiceJobStore;

/** Puts the store under every SchedulerFactoryBean, which keeps its job factory, listeners, plugins and threads. */
final class Schedulers implements BeanPostProcessor, SmartLifecycle, ApplicationListener<AvailabilityChangeEvent<ReadinessState>> {
  private final ApplicationContext context;
  private final SluiceProperties properties;
  private final List<Setup> setups = new CopyOnWriteArrayList<>();
  private volatile boolean running;

  Schedulers(ApplicationContext context) {
    Versions.require("Spring Boot", SpringBootVersion.getVersion(), "2.7", "4");
    Versions.requireJackson();
    this.context = context;
    properties = SluiceProperties.of(context.getEnvironment());
  }

  @Override
  public Object postProcessBeforeInitialization(Object bean, String name) {
    if (bean instanceof SchedulerFactoryBean factory) {
      var fields = new DirectFieldAccessor(factory); // It has setters, and no getters.
      if (hasUsualFactory(fields)) {
        var setup = new Setup(context, properties, fields);
        setups.add(setup);
        var quartz = new Properties();
        if (fields.getPropertyValue("quartzProperties") instanceof Properties given) {
          CollectionUtils.mergePropertiesIntoMap(given, quartz);
        }
        quartz.put(SpringSchedulerFactory.SETUP, setup);
        factory.setQuartzProperties(quartz);
        factory.setSchedulerFactoryClass(SpringSchedulerFactory.class);
      }
    }
    return bean;
  }

  private static boolean hasUsualFactory(DirectFieldAccessor fields) {
    return fields.getPropertyValue("schedulerFactory") == null
        && fields.getPropertyValue("schedulerFactoryClass") instanceof Class<?> type
        && (type == StdSchedulerFactory.class || type.getPackageName().equals(SchedulerFactoryBean.class.getPackageName()));
  }

  /** A scheduler that was made some other way would go on with its old store, and fire what Sluice fires too. */
  @Override
  public Object postProcessAfterInitialization(Object bean, String name) {
    var scheduler = bean instanceof SchedulerFactoryBean factory ? factory.getScheduler() : bean;
    try {
      if (scheduler instanceof Scheduler made
          && !made.getMetaData().isSchedulerRemote()
          && !SluiceJobStore.class.isAssignableFrom(made.getMetaData().getJobStoreClass())) {
        made.shutdown();
        throw new IllegalStateException(
            "the scheduler " + name + " comes from a SchedulerFactory of your own, which sluice.quartz.enabled does not reach:"
                + " give that org.quartz.jobStore.class=" + SluiceJobStore.class.getName());
      }
    } catch (SchedulerException e) {
      throw new IllegalStateException("the scheduler " + name + " does not say which store it has", e);
    }
    return bean;
  }

  /** Spring Boot says this after its runners and the listeners of ApplicationReadyEvent. */
  @Override
  public void onApplicationEvent(AvailabilityChangeEvent<ReadinessState> event) {
    if (event.getState() == ReadinessState.ACCEPTING_TRAFFIC) {
      setups.forEach(Setup::started);
    }
  }

  @Override
  public void start() {
    running = true;
    if (context.getBeanNamesForType(Scheduler.class).length == 0) {
      LoggerFactory.getLogger(Schedulers.class)
          .warn(
              "sluice.quartz.enabled has no effect, since no Scheduler is a bean: give one of your own org.quartz.jobStore.class={}",
              SluiceJobStore.class.getName());
    }
  }

  /** Gives runs their grace, while every bean that they use is still open. */
  @Override
  public void stop() {
    running = false;
    long began = System.nanoTime();
    try {
      for (var setup : setups) {
        setup.drain(began);
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  @Override
  public boolean isRunning() {
    return running;
  }

  /** Stops just after the schedulers have gone into standby. */
  @Override
  public int getPhase() {
    return DEFAULT_PHASE - 1;
  }
}
