package sluice.spring;

import java.util.Properties;
import org.quartz.Scheduler;
import org.quartz.SchedulerException;
import org.quartz.impl.StdSchedulerFactory;

/** Gets a scheduler's properties once Spring has merged them from all their sources, and the scheduler before Spring fills it. */
final class SpringSchedulerFactory extends StdSchedulerFactory {
  /** Spring makes this factory from its class, so the {@link Setup} comes among the properties. */
  static final String SETUP = Setup.class.getName();

  private Setup setup;
  private Properties properties;

  @Override
  public void initialize(Properties merged) {
    setup = (Setup) merged.remove(SETUP);
    properties = merged;
  }

  @Override
  public Scheduler getScheduler() throws SchedulerException {
    super.initialize(setup.configure(properties));
    SpringJobStore.SETUP.set(setup);
    try {
      return setup.adopt(super.getScheduler());
    } finally {
      SpringJobStore.SETUP.remove();
    }
  }
}
