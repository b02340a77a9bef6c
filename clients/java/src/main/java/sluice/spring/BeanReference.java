package sluice.spring;

import java.io.InvalidObjectException;
import java.io.Serializable;
import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.quartz.JobDetail;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;

/**
 * Stands for a bean in a job's stored data, and is read back as that bean. The in-memory store lets job data hold
 * beans, and MethodInvokingJobDetailFactoryBean puts itself there.
 */
record BeanReference(String scheduler, String bean) implements Serializable {
  /** Has the beans of each scheduler that is open. Deserialization takes no argument. */
  static final Map<String, ConfigurableListableBeanFactory> BEANS = new ConcurrentHashMap<>();

  /** Returns a copy of a job, with a reference in place of each singleton bean that is not Serializable. */
  static JobDetail within(JobDetail job, String scheduler, ConfigurableListableBeanFactory beans) {
    var copy = (JobDetail) job.clone();
    job.getJobDataMap()
        .forEach(
            (key, value) -> {
              if (value != null && !(value instanceof Serializable)) {
                Arrays.stream(beans.getSingletonNames())
                    .filter(name -> value.equals(beans.getSingleton(name)))
                    .findFirst()
                    .ifPresent(name -> copy.getJobDataMap().put(key, new BeanReference(scheduler, name)));
              }
            });
    return copy;
  }

  private Object readResolve() throws InvalidObjectException {
    var beans = BEANS.get(scheduler);
    if (beans == null || !beans.containsBean(bean)) {
      throw new InvalidObjectException("it holds the bean " + bean + ", which this application does not have");
    }
    return beans.getBean(beans.isFactoryBean(bean) ? "&" + bean : bean);
  }
}
