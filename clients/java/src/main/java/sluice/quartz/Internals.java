package sluice.quartz;

import org.quartz.SchedulerConfigException;

/** Reads the few fields that Quartz has no method for. They are the same in all supported versions. */
final class Internals {
  private Internals() {}

  static Object read(Class<?> type, String name, Object of) throws SchedulerConfigException {
    try {
      var field = type.getDeclaredField(name);
      field.setAccessible(true);
      return field.get(of);
    } catch (ReflectiveOperationException | RuntimeException e) {
      throw new SchedulerConfigException(
          "SluiceJobStore cannot read " + type.getName() + "." + name + ": leave " + type.getPackageName() + " open to reflection", e);
    }
  }
}
